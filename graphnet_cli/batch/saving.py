from graphnet_cli.files.saving import replaceable_files, save_sample

__all__ = ["replaceable_files", "save_sample"]
