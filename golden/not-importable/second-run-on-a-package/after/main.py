import subprocess
import sys

subprocess.run([sys.executable, "-m", "app"], check=True)
