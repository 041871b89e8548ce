from methylens.cli.main import main

main()
