from concilio.cli.app import main

main()
