from evalveto.cli import main

main()
