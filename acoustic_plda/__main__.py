from acoustic_plda.cli import main

main()
