from wresvlm.cli import main

main()
