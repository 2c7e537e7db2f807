def run() -> None:
    """Load the commands and run one. They load only now, since each worker imports this script again."""
    from graphnet_cli.cli.main import main

    main(prog_name="graphnet")


if __name__ == "__main__":
    run()
