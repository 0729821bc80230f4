"""operations.py SEED COUNT does random things to the files in the working folder, and prints all that it sees."""
import errno, os, random, stat, sys

random.seed(int(sys.argv[1]))
root = os.getcwd()


def path(dots=True):
    """Names are few, so that operations meet. No link leads to the root, so .. cannot leave it."""
    names = random.choices("abc", k=random.choice([1, 1, 2, 2, 2, 3]))
    if dots and random.random() < 0.15:
        names[-1:-1] = random.choice([["."], [random.choice("abc"), ".."]])
    return os.path.join(random.choice(["", "", root]), *names)


def describe(info):
    return stat.filemode(info.st_mode), stat.S_ISREG(info.st_mode) and info.st_size


def use(name, mode):
    with open(name, mode) as f:
        if mode != "r":
            f.write(str(random.random())[:random.randrange(9)])
        return f.read() if mode in ("r", "r+") else f.tell()


def listing(folder):
    with os.scandir(folder) as entries:
        return sorted((e.name, e.is_symlink(), e.is_dir(follow_symlinks=False)) for e in entries)


def opened(name, action):
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY)
    try:
        return action(folder)
    finally:
        os.close(folder)


def inside(name, action):
    os.chdir(name)
    try:
        return os.path.relpath(os.getcwd(), root), action()
    finally:
        os.chdir(root)


def touch(name):
    os.utime(name, (5, 7))
    return os.stat(name).st_mtime


def tree(folder):
    for name, is_link, is_folder in listing(folder):
        name = os.path.join(folder, name)
        print(name, describe(os.lstat(name)), os.readlink(name).replace(root, "") if is_link else is_folder or use(name, "r"))
        if is_folder:
            tree(name)


operations = {
    "read": lambda p, q: use(p, "r"), "write": lambda p, q: use(p, "w"), "append": lambda p, q: use(p, "a"),
    "update": lambda p, q: use(p, "r+"), "create": lambda p, q: use(p, "x"), "truncate": lambda p, q: os.truncate(p, random.randrange(3)),
    "stat": lambda p, q: describe(os.stat(p)), "lstat": lambda p, q: describe(os.lstat(p)), "slash": lambda p, q: describe(os.stat(p + "/")),
    "access": lambda p, q: os.access(p, os.X_OK), "readlink": lambda p, q: os.readlink(p).replace(root, ""),
    "unlink": lambda p, q: os.unlink(p), "rmdir": lambda p, q: os.rmdir(p), "mkdir": lambda p, q: os.mkdir(p), "mkdir/": lambda p, q: os.mkdir(p + "/"),
    "rename": os.rename, "replace": os.replace, "link": lambda p, q: os.link(p, q, follow_symlinks=False),
    "symlink": lambda p, q: os.symlink(path(dots=False), p), "chmod": lambda p, q: os.chmod(p, random.choice([0o700, 0o755])), "touch": lambda p, q: touch(p),
    "list": lambda p, q: listing(p), "list by number": lambda p, q: opened(p, listing),
    "unlink at": lambda p, q: opened(p, lambda f: os.unlink("a", dir_fd=f)), "mkdir at": lambda p, q: opened(p, lambda f: os.mkdir("b", dir_fd=f)),
    "chdir": lambda p, q: inside(p, lambda: (use("c", "a"), listing("."))),
}
for _ in range(int(sys.argv[2])):
    name, p, q = random.choice(list(operations)), path(), path()
    try:
        result = operations[name](p, q)
    except OSError as e:
        result = errno.errorcode[e.errno]
    print(name, p.replace(root, ""), q.replace(root, ""), result)
tree(".")
