site_name: trainop
docs_dir: build/docs  # tools/manual.py fills it.
site_dir: build/site
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format ""}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [api, operator]
          options:
            extensions: [tools/api_reference.py]
            docstring_style: null
            filters: public
            merge_init_into_class: true
            separate_signature: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false

nav:
  - Contents: index.md
  - Researchers:
      - first-job.md
      - submitting.md
      - recipes.md
      - running-locally.md
      - render.md
      - command-line.md
      - python-client.md
      - jobs.md
      - kinds.md
      - mpi.md
      - trainjob.md
      - failures.md
      - fault-tolerance.md
      - restart-in-place.md
  - Platform engineers:
      - first-install.md
      - install.md
      - upgrade.md
      - takeover.md
      - differences.md
      - security.md
      - operating.md
      - scheduling.md
      - accelerators.md
      - ui.md
      - connecting.md
      - performance.md
      - guarantees.md
  - Controller authors:
      - first-controller.md
      - writing-a-controller.md
      - models.md
      - crds.md
      - client.md
      - webhooks.md
      - envtest.md
      - adding-a-kind.md
  - Reference:
      - job-reference.md
      - api/kubeloop.md
      - api/kinds.md
      - api/envtest.md
      - api/client.md
      - api/jobs.md
      - glossary.md
      - CHANGELOG.md
      - architecture.md
      - CONTRIBUTING.md
