from ortdiff.cli.main import main

main()
