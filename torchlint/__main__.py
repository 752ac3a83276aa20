"""The `torchlint` command."""

import gc


def main() -> None:
    # Modules live until the process ends, so collecting among them would only lengthen a short run.
    gc.disable()
    try:
        from torchlint import cli
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    gc.freeze()
    gc.enable()
    cli.main(prog_name="torchlint")


if __name__ == "__main__":
    main()
