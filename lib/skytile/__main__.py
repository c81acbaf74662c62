from skytile.commands import main

main()
