from odpredict.cli import main

main()
