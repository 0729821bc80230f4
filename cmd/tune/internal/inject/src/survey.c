// A process's survey, as the file that inject.Survey reads.

struct names occupancy_queried, gpus; // a GPU is noted as its UUID and its name
size_t dropped;
bool textures, surveying;

void note(struct names *set, const char *name) {
  pthread_mutex_lock(&survey_lock);
  add_name(set, name);
  survey_changed = true;
  pthread_mutex_unlock(&survey_lock);
}

bool write_survey(bool ended) {
  struct draft draft;
  if (!begin_file(&draft, in_folder("%d.survey", getpid()))) return false;
  fprintf(draft.file, "{\"ended\": %s, \"dropped\": %zu, \"textures\": %s, \"occupancy_queried\": ", BOOLEAN(ended), dropped, BOOLEAN(textures));
  print_names(draft.file, &occupancy_queried);
  fputs(", \"gpus\": ", draft.file);
  print_names(draft.file, &gpus);
  fputs(", ", draft.file);
  print_tally(draft.file);
  fputs(", ", draft.file);
  print_images(draft.file);
  fputs(", ", draft.file);
  print_series(draft.file);
  fputs("}\n", draft.file);
  return finish_file(&draft);
}
