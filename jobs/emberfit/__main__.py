from emberfit.cli import main

main(prog_name="emberfit")
