// Preloaded into every process of a watched build. A compiler, a compiler cache, a linker or an archiver tells tune
// how it was called, waits while tune reads its response files, and tells its exit status at the end. Every other
// process is left alone, and no failure here fails the build.
//
// The message is a list of strings, each ended by a zero byte: the working directory, the program's path, the count
// of arguments, the arguments, the environment, and an empty string.
#define _GNU_SOURCE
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

static int is_watched(const char *program) {
	const char *slash = strrchr(program, '/');
	for (size_t i = 0; i < sizeof watched / sizeof *watched; i++)
		if (fnmatch(watched[i], slash ? slash + 1 : program, 0) == 0) return 1;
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

static void report(const char *socket_path, int argc, char **argv, char **environment) {
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
	channel = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (connect(channel, (struct sockaddr *)&address, sizeof address) != 0) {
		close(channel);
		return;
	}
	char *dir = getcwd(NULL, 0);
	tell(dir ? dir : "/");
	free(dir);
	tell((const char *)getauxval(AT_EXECFN));
	tell_number(argc - 1);
	for (int i = 1; i < argc; i++) tell(argv[i]);
	for (; *environment; environment++)
		if (**environment) tell(*environment);
	tell("");
	char answer;
	while (recv(channel, &answer, 1, 0) < 0 && errno == EINTR) {}
	caller = getpid();
	on_exit(tell_status, NULL);
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
	int saved = errno;
	const char *socket_path = getenv("LBTUNE_WATCH_SOCKET");
	if (socket_path && argc > 0 && is_watched(argv[0])) report(socket_path, argc, argv, environment);
	errno = saved;
}
