/* The manual page and the shells' completions, written to standard output from the tables of commands and options. */
#pragma once

/* `kind` is man, bash, zsh or fish, and may be NULL. Returns the exit status. */
int generate_print(const char *kind);

void generate_man_page(void);
void generate_bash_completion(void);
void generate_zsh_completion(void);
void generate_fish_completion(void);
