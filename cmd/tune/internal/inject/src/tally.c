// Counts the launches that the program makes, so that those of which the tracer says nothing are noticed.
#include <time.h>

// It lies in a mapped file, and so is up to date however the process ends. The times are the system's.
struct tally { atomic_uint_fast64_t launches, graph_launches, first_launch_ns; };

static struct tally unread;
static struct tally *_Atomic tally = &unread;
static uint64_t recorded, last_graph_recorded;
static bool files_protected;

// The tracer's number for each of the latest launches of graphs.
static uint64_t graph_calls[1 << 14];

uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

bool start_tally(void) {
  int (*overlay_active)(void) = dlsym(RTLD_DEFAULT, "lbtune_overlay_active");
  files_protected = overlay_active && overlay_active();
  struct path path = in_folder("%d.tally", getpid());
  if (!write_file(path, &unread, sizeof unread)) return false;
  int file = open(path.text, O_RDWR | O_CLOEXEC);
  void *mapped = mmap(NULL, sizeof unread, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapped != MAP_FAILED) tally = mapped;
  close(file);
  return true;
}

// What is launched from now on is no part of the survey.
void stop_tally(void) { tally = &unread; }

static struct tally *started(void) {
  struct tally *t = tally;
  if (!t->first_launch_ns) t->first_launch_ns = now_ns();
  return t;
}

void count_launch(void) { started()->launches++; }

void count_graph_launch(uint64_t call) { graph_calls[started()->graph_launches++ % COUNT(graph_calls)] = call; }

// These two count the tracer's records, under survey_lock. The second gives the number of the graph's launch.
void count_record(void) { recorded++; }

uint64_t count_graph_record(uint64_t call) {
  uint64_t number = last_graph_recorded ?: 1; // records come nearly in order
  for (size_t i = 0; i < COUNT(graph_calls); i++) {
    uint64_t near = i % 2 ? number + (i + 1) / 2 : number - i / 2;
    if (near - 1 < UINT32_MAX && graph_calls[(near - 1) % COUNT(graph_calls)] == call) return last_graph_recorded = near;
  }
  graph_calls[(number - 1) % COUNT(graph_calls)] = call; // its other nodes are found at once
  return last_graph_recorded = number;
}

void print_tally(FILE *file) {
  fprintf(file, "\"unprotected\": %s, \"recorded\": %" PRIu64 ", \"last_graph_recorded\": %" PRIu64, BOOLEAN(!files_protected), recorded, last_graph_recorded);
}
