from babysit.cli.main import main

main()
