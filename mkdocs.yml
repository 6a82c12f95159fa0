site_name: leaflight
theme:
  name: material
  font: false
  palette:
    primary: green
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
hooks: [docs/command_help.py]
exclude_docs: "*.py"
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
nav:
  - Quick start: index.md
  - Data:
      - Layouts and tables: data.md
      - Formats of labels: formats.md
      - Images and the cache: images.md
      - Splits: splits.md
      - Exploring: explore.md
      - Baselines: baselines.md
  - Models:
      - Training: training.md
      - Scores: scores.md
      - Imbalance: imbalance.md
      - Accelerators: accelerators.md
      - Weights & Biases: wandb.md
      - Export: export.md
  - Recipes:
      - The four data sets: datasets.md
      - The three notebooks: notebooks.md
  - Extending:
      - Subclassing: subclassing.md
      - Plugins: plugins.md
      - Layout readers: readers.md
  - Reference:
      - Command line: cli.md
      - API: api.md
      - Architecture: architecture.md
      - Benchmarks: benchmarks.md
      - Licences: licences.md
