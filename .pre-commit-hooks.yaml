- id: torchlint
  name: torchlint
  description: Find PyTorch timing and data-loading mistakes.
  entry: torchlint
  language: python
  types: [python]
  # One process shares what it learns of the project between files.
  require_serial: true
