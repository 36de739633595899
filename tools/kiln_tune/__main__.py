from kiln_tune.cli import main

main()
