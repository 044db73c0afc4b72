/* A stock client on libmariadb. Usage: sql_client PORT USER TOKEN OTHER_USER OTHER_TOKEN */
#include <mysql.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static MYSQL *db;

static void require(int is_fine, const char *why) {
  if (is_fine) return;
  fprintf(stderr, "%s\n", why);
  exit(1);
}

static void show(const char *label, const char *sql) {
  require(!mysql_query(db, sql), mysql_error(db));
  MYSQL_RES *result = mysql_store_result(db);
  const char *value = mysql_fetch_row(result)[0];
  printf("%s: %s\n", label, value ? value : "NULL");
  mysql_free_result(result);
}

static MYSQL_STMT *prepare(const char *sql) {
  MYSQL_STMT *statement = mysql_stmt_init(db);
  require(!mysql_stmt_prepare(statement, sql, strlen(sql)), mysql_stmt_error(statement));
  return statement;
}

/* The library turns each value from its binary form into text. */
static void execute(const char *label, MYSQL_STMT *statement) {
  char cells[16][100];
  my_bool nulls[16];
  MYSQL_BIND out[16] = {0};
  require(!mysql_stmt_execute(statement), mysql_stmt_error(statement));
  for (int at = 0; at < 16; at++) {
    out[at] = (MYSQL_BIND){.buffer_type = MYSQL_TYPE_STRING, .buffer = cells[at],
                           .buffer_length = sizeof cells[at], .is_null = &nulls[at]};
  }
  require(!mysql_stmt_bind_result(statement, out), mysql_stmt_error(statement));
  printf("%s: ", label);
  while (!mysql_stmt_fetch(statement)) {
    for (unsigned at = 0; at < mysql_stmt_field_count(statement); at++) {
      printf("%s|", nulls[at] ? "NULL" : cells[at]);
    }
  }
  printf("\n");
}

int main(int count, char **given) {
  require(count == 6, "Give a port, and two users with their tokens.");
  db = mysql_init(NULL);
  require(!!mysql_real_connect(db, "127.0.0.1", given[2], given[3], "staff", atoi(given[1]), NULL, 0),
          mysql_error(db));
  require(!mysql_query(db, "SET epsilon = 40"), mysql_error(db));
  MYSQL_RES *fields = mysql_list_fields(db, "regions", NULL);
  require(!!fields, mysql_error(db));
  printf("fields: %u %s\n", mysql_num_fields(fields), mysql_fetch_field_direct(fields, 1)->name);

  MYSQL_STMT *plain = prepare("SELECT region, COUNT(*) FROM staff WHERE id < 301 GROUP BY region");
  printf("columns: %u\n", mysql_stmt_field_count(plain));
  MYSQL_STMT *bound = prepare(
      "SELECT COUNT(*), '?' /* ? */, ? AS a, ? AS b, ? AS c, ? AS d, ? AS e, 1-? AS f, TRUE AS g "
      "FROM staff WHERE id < ?");
  printf("parameters: %lu\n", mysql_stmt_param_count(bound));
  show("after preparing", "SELECT @@budget_left");

  char text[] = "it's \\' OR 1=1 -- ? \\";
  double half = 0.5;
  int below = 302, negative = -2;
  MYSQL_TIME day = {.year = 2024, .month = 2, .day = 29};
  MYSQL_TIME moment = {.year = 2024, .month = 1, .day = 2, .hour = 3, .second_part = 6};
  MYSQL_BIND in[] = {
      {.buffer_type = MYSQL_TYPE_STRING, .buffer = text, .buffer_length = strlen(text)},
      {.buffer_type = MYSQL_TYPE_DOUBLE, .buffer = &half},
      {.buffer_type = MYSQL_TYPE_DATE, .buffer = &day},
      {.buffer_type = MYSQL_TYPE_DATETIME, .buffer = &moment},
      {.buffer_type = MYSQL_TYPE_NULL},
      {.buffer_type = MYSQL_TYPE_LONG, .buffer = &negative},
      {.buffer_type = MYSQL_TYPE_LONG, .buffer = &below},
  };
  require(!mysql_stmt_bind_param(bound, in), mysql_stmt_error(bound));
  execute("bound", bound);
  mysql_stmt_send_long_data(bound, 0, "in '", 4);
  mysql_stmt_send_long_data(bound, 0, "parts", 5);
  execute("again", bound);
  unsigned long cursor = CURSOR_TYPE_READ_ONLY;
  mysql_stmt_attr_set(plain, STMT_ATTR_CURSOR_TYPE, &cursor);
  execute("cursor", plain);
  show("after running", "SELECT @@budget_left");

  static char large[600000];
  memset(large, 'x', sizeof large);
  for (int at = 0; at < 2; at++) mysql_stmt_send_long_data(bound, 0, large, sizeof large);
  mysql_stmt_execute(bound);
  printf("too long: %u\n", mysql_stmt_errno(bound));

  MYSQL_STMT *last = NULL, *next;
  int held = 2;
  while (held < 1000 && !mysql_stmt_prepare(next = mysql_stmt_init(db), "COMMIT", 6)) {
    last = next;
    held++;
  }
  printf("held: %d %u\n", held, mysql_stmt_errno(next));
  mysql_stmt_close(last);
  prepare("COMMIT");

  require(!mysql_reset_connection(db), mysql_error(db));
  show("after reset", "SELECT @@epsilon");
  require(!mysql_query(db, "SET epsilon = 40"), mysql_error(db));
  require(!mysql_change_user(db, given[4], given[5], "staff"), mysql_error(db));
  show("changed", "SELECT CONCAT(USER(), ' ', @@budget_left, ' ', @@epsilon IS NULL)");
  mysql_change_user(db, given[2], given[5], "staff");
  printf("wrong token: %u\n", mysql_errno(db));
  printf("still open: %d\n", !mysql_query(db, "SELECT 1"));
  return 0;
}
