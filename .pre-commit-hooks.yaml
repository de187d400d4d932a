# require_serial hands all the files to one run, which analyses their project once.
- id: safeify
  name: safeify
  description: Rewrite what reaches a worker process and cannot be pickled or shared.
  entry: safeify
  language: python
  types_or: [python, jupyter]
  require_serial: true
