from raysys.cli.main import main

main()
