"""Transactional output directories: staging, run manifests and output file signatures."""
