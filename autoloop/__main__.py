from autoloop.cli.main import main

main(prog_name="autoloop")
