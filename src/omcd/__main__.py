from omcd.cli.main import main

main()
