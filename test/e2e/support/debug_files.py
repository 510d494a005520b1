"""Most hosts have no debug files for libc, and without them its inner lock functions have no symbols."""

HIDE = '! [ -d /usr/lib/debug ] || mount -t tmpfs none /usr/lib/debug && exec "$@"'
# A prefix for Quartet's command.
WITHOUT_DEBUG_FILES = ["unshare", "--mount", "sh", "-c", HIDE, "sh"]
