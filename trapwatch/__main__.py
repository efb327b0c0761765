from trapwatch.cli.main import main

main()
