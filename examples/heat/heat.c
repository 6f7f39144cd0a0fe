/* Heat spreads from the middle of a rod whose ends are kept cold.
   usage: heat INPUT DIFFUSIVITY RESTART_FILE */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CELLS = 1000 };

static struct {
  int step;
  double heat[MOST_CELLS];
} rod;

static void fail(const char *what) {
  fprintf(stderr, "heat: %s\n", what);
  exit(1);
}

/* The file is replaced in one step, since the program may be killed at any time. */
static void save(const char *path) {
  char draft[4096];
  snprintf(draft, sizeof draft, "%s.new", path);
  FILE *file = fopen(draft, "w");
  if (!file || fwrite(&rod, sizeof rod, 1, file) != 1 || fclose(file) || rename(draft, path))
    fail("cannot write the restart file");
}

int main(int argc, char **argv) {
  if (argc != 4) fail("usage: heat INPUT DIFFUSIVITY RESTART_FILE");
  int cells, steps, pause_ms;
  FILE *input = fopen(argv[1], "r");
  if (!input || fscanf(input, " cells %d steps %d pause_ms %d", &cells, &steps, &pause_ms) != 3)
    fail("the input file must give cells, steps and pause_ms");
  if (cells < 3 || cells > MOST_CELLS) fail("cells must be from 3 to 1000");
  double diffusivity = atof(argv[2]);

  FILE *restart = fopen(argv[3], "r");
  if (!restart) rod.heat[cells / 2] = 1000;
  else if (fread(&rod, sizeof rod, 1, restart) != 1) fail("cannot read the restart file");
  printf("starting at step %d\n", rod.step);

  while (rod.step < steps) {
    double old[MOST_CELLS];
    memcpy(old, rod.heat, sizeof old);
    for (int i = 1; i < cells - 1; i++) rod.heat[i] += diffusivity * (old[i - 1] - 2 * old[i] + old[i + 1]);
    if (++rod.step % 10 == 0) save(argv[3]);
    usleep(pause_ms * 1000);
  }

  FILE *profile = fopen("profile.dat", "w");
  if (!profile) fail("cannot write profile.dat");
  for (int i = 0; i < cells; i++) fprintf(profile, "%d %g\n", i, rod.heat[i]);
  printf("peak temperature %.2f\n", rod.heat[cells / 2]);
  return fclose(profile) != 0;
}
