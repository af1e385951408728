from pasca.cli import main

main()
