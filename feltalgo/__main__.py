import sys

from feltalgo.cli import main

sys.exit(main())
