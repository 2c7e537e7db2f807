def run() -> None:
    """Each worker imports the `graphnet` script again, so the commands are loaded only once it is really run."""
    from graphnet_cli.cli.main import main

    main(prog_name="graphnet")


if __name__ == "__main__":
    run()
