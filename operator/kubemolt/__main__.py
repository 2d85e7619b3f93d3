import gc

lazy from kubemolt.cli.main import app


def main() -> None:
    # Neither modules nor parsed JSON are garbage in cycles, and looking for that takes longer than parsing a page.
    gc.set_threshold(20_000, 20, 20)
    app()


if __name__ == "__main__":
    main()
