import gc


def main() -> None:
    # Neither modules nor parsed JSON are garbage in cycles, and looking for that takes longer than parsing a page.
    gc.set_threshold(20_000, 20, 20)
    from kubemolt.cli.main import app

    app()


if __name__ == "__main__":
    main()
