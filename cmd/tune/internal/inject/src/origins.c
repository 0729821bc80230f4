// Which bare image each launch comes from. A framework gives one name to all its variants of a kernel, and CUPTI's record of
// a launch has only the name. Launches are followed only once a bare image is loaded, so other programs pay nothing.
#include "inject.h"

#include <pthread.h>
#include <search.h>
#include <stdatomic.h>

struct origin {
  uint32_t correlation;
  uint64_t image;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *origins;

const CUpti_CallbackId launch_calls[] = {CALL(cuLaunchKernel),   CALL(cuLaunchKernel_ptsz),   CALL(cuLaunchCooperativeKernel),
                                         CALL(cuLaunchKernelEx), CALL(cuLaunchKernelEx_ptsz), CALL(cuLaunchCooperativeKernel_ptsz), 0};

void follow_launches(void) {
  static atomic_bool following;
  if (!atomic_exchange(&following, true)) watch_calls(launch_calls);
}

static int compare_origins(const void *left, const void *right) {
  uint32_t a = ((const struct origin *)left)->correlation, b = ((const struct origin *)right)->correlation;
  return (a > b) - (a < b);
}

void on_launch_call(CUpti_CallbackId id, const CUpti_CallbackData *call) {
  struct launch launch;
  struct origin key = {.correlation = call->correlationId};
  if (call->callbackSite != CUPTI_API_ENTER || !read_launch(id, call->functionParams, &launch) || !(key.image = bare_image_of(launch.function))) return;
  struct origin *origin = memcpy(allocate(1, sizeof key), &key, sizeof key);
  pthread_mutex_lock(&lock);
  if (*(struct origin **)tsearch(origin, &origins, compare_origins) != origin) free(origin);
  pthread_mutex_unlock(&lock);
}

// Gives the image of a launch, once, or zero. The node of a graph has none.
uint64_t take_origin(uint32_t correlation) {
  uint64_t image = 0;
  pthread_mutex_lock(&lock);
  struct origin **found = tfind(&(struct origin){.correlation = correlation}, &origins, compare_origins);
  if (found) {
    struct origin *origin = *found;
    image = origin->image;
    tdelete(origin, &origins, compare_origins);
    free(origin);
  }
  pthread_mutex_unlock(&lock);
  return image;
}
