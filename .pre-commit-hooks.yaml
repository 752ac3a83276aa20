- id: torchlint
  name: torchlint
  description: Find PyTorch timing and data-loading mistakes.
  entry: torchlint --force-exclude
  language: python
  types_or: [python, jupyter]
  # torchlint shares out the files itself, and keeps neighbours together.
  require_serial: true

- id: torchlint-fix
  name: torchlint --fix
  description: Apply the safe fixes for PyTorch timing and data-loading mistakes, and report the rest.
  entry: torchlint --force-exclude --fix
  language: python
  types_or: [python, jupyter]
  require_serial: true
