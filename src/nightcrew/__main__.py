from nightcrew.cli.main import main

main(prog_name="nightcrew")
