import sys

from recutils.cli import main

sys.exit(main())
