site_name: bambi_pzy
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Getting started: index.md
  - A worked analysis: analysis.md
  - Coming from R: from-r.md
  - Formulas and limits: formulas.md
  - Group models: groups.md
  - Quantile regression: quantiles.md
  - Reading the diagnostics: diagnostics.md
  - Comparing models: comparing.md
  - Examples: examples.md
  - The method: method.md
  - Benchmarks: benchmarks.md
  - API reference: api.md
  - Architecture and contributing: architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_root_full_path: false
            show_source: false
