// Preloaded into every process of a watched build. A compiler, a compiler cache, a linker or an archiver tells tune
// how it was called, waits while tune reads its response files, and tells its exit status at the end. Make tells of each
// file that it reads, as if called with that file alone. Every other process is left alone, and no failure here fails the build.
//
// The message is a list of strings, each ended by a zero byte: the working directory, the program's path, the count
// of arguments, the arguments, the environment, and an empty string.
#define _GNU_SOURCE
#undef _FILE_OFFSET_BITS // which would make one function of fopen and fopen64
#undef _TIME_BITS
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const char *const watched[] = {"*nvcc*", "*clang*", "*cache", "ld", "ld.*", "*-ld", "*-ld.*", "mold", "ar", "*-ar", "*-ar-*"};

static int channel = -1;
static pid_t caller;
static char socket_path[sizeof((struct sockaddr_un *)0)->sun_path];
static int is_make;

static int is_named(const char *program, const char *pattern) {
	const char *slash = strrchr(program, '/');
	return fnmatch(pattern, slash ? slash + 1 : program, 0) == 0;
}

static int is_watched(const char *program) {
	for (size_t i = 0; i < sizeof watched / sizeof *watched; i++)
		if (is_named(program, watched[i])) return 1;
	return 0;
}

static void tell(const char *text) {
	for (size_t left = strlen(text) + 1; left > 0;) {
		ssize_t sent = send(channel, text, left, MSG_NOSIGNAL);
		if (sent < 0 && errno != EINTR) return;
		if (sent > 0) text += sent, left -= (size_t)sent;
	}
}

static void tell_number(int number) {
	char text[16];
	snprintf(text, sizeof text, "%d", number);
	tell(text);
}

static void tell_status(int status, void *unused) {
	(void)unused;
	if (getpid() == caller) tell_number(status); // a forked child inherits this handler
}

// report leaves the channel open if it succeeds.
static int report(const char *program, int argc, char **argv, char **environment) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
	channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connect(channel, (struct sockaddr *)&address, sizeof address) != 0) {
		close(channel);
		return 0;
	}
	char *dir = getcwd(NULL, 0);
	tell(dir ? dir : "/");
	free(dir);
	tell(program);
	tell_number(argc - 1);
	for (int i = 1; i < argc; i++) tell(argv[i]);
	for (; *environment; environment++)
		if (**environment) tell(*environment);
	tell("");
	char answer;
	while (recv(channel, &answer, 1, 0) < 0 && errno == EINTR) {}
	return 1;
}

static FILE *open_and_report(const char *function, const char *path, const char *mode) {
	FILE *(*real)(const char *, const char *) = (FILE *(*)(const char *, const char *))dlsym(RTLD_NEXT, function);
	FILE *file = real(path, mode);
	int saved = errno;
	if (is_make && file && mode[0] == 'r' && report("/make", 2, (char *[]){NULL, (char *)path}, (char *[]){NULL})) close(channel);
	errno = saved;
	return file;
}

#undef fopen64
FILE *fopen(const char *path, const char *mode) { return open_and_report("fopen", path, mode); }
FILE *fopen64(const char *path, const char *mode) { return open_and_report("fopen64", path, mode); }

__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
	int saved = errno;
	const char *path = getenv("LBTUNE_WATCH_SOCKET");
	if (!path || argc == 0) return;
	snprintf(socket_path, sizeof socket_path, "%s", path);
	is_make = is_named(argv[0], "make") || is_named(argv[0], "gmake");
	if (is_watched(argv[0]) && report((const char *)getauxval(AT_EXECFN), argc, argv, environment)) {
		caller = getpid();
		on_exit(tell_status, NULL);
	}
	errno = saved;
}
