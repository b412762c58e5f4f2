from evolve.cli.app import main

if __name__ == "__main__":  # a process that an objective spawns imports this file again
    main()
