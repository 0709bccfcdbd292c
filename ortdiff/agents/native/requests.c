// Counts the HTTP/1 requests that a server reads from its sockets. Those are its iterations.
#include "probe.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

static _Atomic long requests;
static bool is_a_server;

EXPORT long ortdiff_requests(void) { return requests; }

// It must begin with a line such as "POST /embed HTTP/1.1".
static ssize_t counted(int descriptor, const char *data, ssize_t length, int flags) {
  if (!is_a_server || length < 16 || flags & (MSG_PEEK | MSG_TRUNC) || *data < 'A' || *data > 'Z')
    return length;
  const char *end = memchr(data, '\r', length);
  struct stat file;
  if (end && end - data >= 14 && !memcmp(end - 9, " HTTP/1.", 8) && !fstat(descriptor, &file))
    requests += S_ISSOCK(file.st_mode);
  return length;
}

static Entry usual_read, usual_recv, usual_recvfrom, usual_recvmsg;

// Before a signal handler can need them. Another library's constructor may still come first.
__attribute__((constructor)) static void find_usual(void) {
  usual_read = (Entry)dlsym(RTLD_NEXT, "read");
  usual_recv = (Entry)dlsym(RTLD_NEXT, "recv");
  usual_recvfrom = (Entry)dlsym(RTLD_NEXT, "recvfrom");
  usual_recvmsg = (Entry)dlsym(RTLD_NEXT, "recvmsg");
  is_a_server = getenv("ORTDIFF_SERVER");
}
#define USUAL(name, ...) (usual_##name ? (void)0 : find_usual(), (ssize_t)CALL(usual_##name, __VA_ARGS__))

// Under other names in C, since libc's headers may define these inline.
EXPORT ssize_t on_read(int, void *, size_t) __asm__("read");
EXPORT ssize_t on_recv(int, void *, size_t, int) __asm__("recv");
EXPORT ssize_t on_recvfrom(int, void *, size_t, int, void *, void *) __asm__("recvfrom");
EXPORT ssize_t on_recvmsg(int, struct msghdr *, int) __asm__("recvmsg");

ssize_t on_read(int descriptor, void *data, size_t most) {
  return counted(descriptor, data, USUAL(read, descriptor, data, most), 0);
}

ssize_t on_recv(int descriptor, void *data, size_t most, int flags) {
  return counted(descriptor, data, USUAL(recv, descriptor, data, most, flags), flags);
}

ssize_t on_recvfrom(int descriptor, void *data, size_t most, int flags, void *sender, void *size) {
  return counted(descriptor, data, USUAL(recvfrom, descriptor, data, most, flags, sender, size), flags);
}

ssize_t on_recvmsg(int descriptor, struct msghdr *message, int flags) {
  ssize_t length = USUAL(recvmsg, descriptor, message, flags);
  if (length > 0 && message->msg_iovlen && (size_t)length <= message->msg_iov->iov_len)
    counted(descriptor, message->msg_iov->iov_base, length, flags);
  return length;
}
