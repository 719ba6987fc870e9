// Loads, runs and unloads a plugin many times, and fails if the process has grown.
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static int entries_in(const char* path) {
  DIR* directory = opendir(path);
  int count = 0;
  while (readdir(directory) != NULL) ++count;
  closedir(directory);
  return count;
}

static int mappings(void) {
  FILE* maps = fopen("/proc/self/maps", "r");
  int count = 0;
  for (int next = 0; (next = getc(maps)) != EOF;) count += next == '\n';
  fclose(maps);
  return count;
}

static void use(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW);
  if (plugin == NULL) require(0, dlerror());
  int (*work)(void) = (int (*)(void))dlsym(plugin, "work_and_stop");
  require(work(), "the plugin works and stops");
  require(dlclose(plugin) == 0 && dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL, "it is unloaded");
}

int main(int argc, char** argv) {
  require(argc == 2, "the plugin's path is given");
  const int threads = entries_in("/proc/self/task");
  for (int round = 0; round < 10; ++round) use(argv[1]);
  const int descriptors = entries_in("/proc/self/fd");
  const int mapped = mappings();
  for (int round = 0; round < 100; ++round) use(argv[1]);

  // A joined thread stays in /proc for a moment.
  while (entries_in("/proc/self/task") != threads) usleep(1000);
  require(entries_in("/proc/self/fd") == descriptors, "descriptors stay flat");
  const int kept_by_libc = 10;  // it caches up to five threads' stacks, each with a guard
  require(mappings() <= mapped + kept_by_libc, "mappings stay flat");
  return 0;
}
