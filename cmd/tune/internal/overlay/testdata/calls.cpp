// Uses files in the ways of the C and C++ libraries, and prints what it sees. Its argument is a shared library.
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

namespace fs = std::filesystem;
#define SHOW(value) (std::cout << #value " = " << (value) << std::endl)

int main(int argc, char** argv) {
  std::ofstream("log", std::ios::app) << "stream\n";
  FILE* f = fopen("data/old", "r+");
  fputs("X", f);
  fputs("reopened\n", f = freopen("log", "a", f));
  fclose(f);
  SHOW(fopen("log", "wx") == nullptr);
  SHOW(write(open("log", argc > 1 ? O_WRONLY | O_APPEND : argc), "fortified\n", 10));
  SHOW(write(creat("data/made", 0600), "made\n", 5));
  SHOW(fchmod(open("checkpoint", O_RDONLY), 0600));
  SHOW(int(fs::status("checkpoint").permissions()));

  char file[] = "data/XXXXXX.tmp", folder[] = "data/XXXXXX";
  SHOW(write(mkstemps(file, 4), "new\n", 4) + rename(file, "checkpoint"));
  SHOW(rename(mkdtemp(folder), "data/folder"));
  SHOW(remove("data/deep/file") + remove("data/deep"));

  glob_t found;
  glob("*/*", GLOB_MARK, nullptr, &found);
  for (size_t i = 0; i < found.gl_pathc; i++) SHOW(found.gl_pathv[i]);
  dirent** entries;
  for (int n = scandir(".", &entries, nullptr, alphasort); n-- > 0;) SHOW(entries[n]->d_name), SHOW(+entries[n]->d_type);

  fs::path top = fs::current_path();
  fs::copy("data", "copy", fs::copy_options::recursive);
  fs::current_path("copy/folder");
  SHOW(fs::current_path().lexically_relative(top)), SHOW(fs::canonical("../../log").lexically_relative(top));
  fs::copy_file(argv[1], "plugin.so");
  SHOW(dlopen("./plugin.so", RTLD_NOW) != nullptr);
  SHOW(dlopen(fs::path(argv[1]).filename().c_str(), RTLD_NOW) != nullptr);  // by this program's RUNPATH
  fs::current_path(top);
  SHOW(fs::remove_all("data"));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, 1, "log", O_WRONLY | O_APPEND, 0);
  const char* args[] = {"cat", "checkpoint", "copy/old", nullptr};
  SHOW(posix_spawnp(nullptr, "cat", &actions, nullptr, (char**)args, (char**)args + 3));
  wait(nullptr);
  execlp("cat", "cat", "log", nullptr);
}
