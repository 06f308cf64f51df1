# The versions are those that pyproject.toml pins for CI.
repos:
  - repo: local
    hooks:
      - id: clang-format
        name: clang-format
        language: python
        additional_dependencies: [clang-format==23.1.5]
        entry: clang-format -i
        files: \.(h|cpp|cu|cuh)$
      - id: ruff-check
        name: ruff check
        language: python
        additional_dependencies: &ruff [ruff==0.17.8]
        entry: ruff check --fix --force-exclude
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        language: python
        additional_dependencies: *ruff
        entry: ruff format --force-exclude
        types_or: [python, pyi]
