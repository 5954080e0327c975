// The interfaces of a node in the plain tier: lo, and one for each port. The machine's stay out of sight.
#include <errno.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "preload/network.h"
#include "preload/network_lab.h"
#include "preload/next.h"

enum { MAX_INTERFACES = 1 + HICAIN_NETWORK_MAX_PORTS, QUEUE_LENGTH = 1000 };

struct interface {
  char name[IFNAMSIZ];
  unsigned index;
  unsigned flags;
  int mtu;
  unsigned short type;
  uint8_t mac[6];
  uint32_t address;
  uint32_t netmask;
};

static unsigned list_interfaces(struct interface list[MAX_INTERFACES]) {
  const struct lab* lab = own_lab();
  list[0] = (struct interface){.name = "lo",
                               .index = 1,
                               .flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK,
                               .mtu = 65536,
                               .type = ARPHRD_LOOPBACK,
                               .address = INADDR_LOOPBACK,
                               .netmask = IN_CLASSA_NET};
  unsigned count = 1;
  for (unsigned i = 0; i < own_node(lab)->port_count && count < MAX_INTERFACES; ++i) {
    const struct hicain_network_port port = own_node(lab)->ports[i];
    struct interface* interface = &list[count++];
    *interface = (struct interface){
        .index = (port.infiniband ? HICAIN_INFINIBAND_IFINDEX : HICAIN_ETHERNET_IFINDEX) + i,
        .flags = IFF_UP | IFF_BROADCAST | IFF_MULTICAST | (port.running ? IFF_RUNNING : 0),
        .mtu = port.mtu,
        .type = port.infiniband ? ARPHRD_INFINIBAND : ARPHRD_ETHER,
        .address = lab_address(lab->node, i),
        .netmask = lab_netmask(lab)};
    snprintf(interface->name, IFNAMSIZ, "%s%u", port.infiniband ? "ib" : "eth", port.infiniband ? i : i + 1);
    memcpy(interface->mac, port.mac, sizeof port.mac);
  }
  return count;
}

// By its name, or by its index if the name is NULL.
static bool find_interface(const char* name, unsigned index, struct interface* found) {
  struct interface list[MAX_INTERFACES];
  for (unsigned i = 0, count = list_interfaces(list); i < count; ++i) {
    *found = list[i];
    if (name == NULL ? found->index == index : strncmp(found->name, name, IFNAMSIZ) == 0) return true;
  }
  return false;
}

static struct sockaddr* store(void* place, uint32_t ipv4) {
  const struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(ipv4)};
  return memcpy(place, &address, sizeof address);
}

// One block, as glibc's is, so that its freeifaddrs serves for both.
EXPORT int getifaddrs(struct ifaddrs** result) {
  if (!own_lab()->plain) return NEXT(getifaddrs)(result);
  struct interface list[MAX_INTERFACES];
  const unsigned count = list_interfaces(list);
  struct entry {
    struct ifaddrs link, ip;
    char name[IFNAMSIZ];
    struct sockaddr_ll hardware;
    struct sockaddr_in address, netmask, broadcast;
  }* entries = calloc(count, sizeof *entries);
  if (entries == NULL) return -1;
  for (unsigned i = 0; i < count; ++i) {
    const struct interface* interface = &list[i];
    struct entry* entry = &entries[i];
    memcpy(entry->name, interface->name, IFNAMSIZ);
    entry->hardware = (struct sockaddr_ll){.sll_family = AF_PACKET,
                                           .sll_ifindex = (int)interface->index,
                                           .sll_hatype = interface->type,
                                           .sll_halen = sizeof interface->mac};
    memcpy(entry->hardware.sll_addr, interface->mac, sizeof interface->mac);
    entry->link = (struct ifaddrs){.ifa_next = &entry->ip,
                                   .ifa_name = entry->name,
                                   .ifa_flags = interface->flags,
                                   .ifa_addr = (struct sockaddr*)&entry->hardware};
    entry->ip =
        (struct ifaddrs){.ifa_next = i + 1 < count ? &entries[i + 1].link : NULL,
                         .ifa_name = entry->name,
                         .ifa_flags = interface->flags,
                         .ifa_addr = store(&entry->address, interface->address),
                         .ifa_netmask = store(&entry->netmask, interface->netmask),
                         .ifa_broadaddr = store(&entry->broadcast, interface->address | ~interface->netmask)};
  }
  *result = &entries->link;
  return 0;
}

EXPORT unsigned if_nametoindex(const char* name) {
  if (!own_lab()->plain) return NEXT(if_nametoindex)(name);
  struct interface interface;
  if (find_interface(name, 0, &interface)) return interface.index;
  errno = ENODEV;
  return 0;
}

EXPORT char* if_indextoname(unsigned index, char name[IF_NAMESIZE]) {
  if (!own_lab()->plain) return NEXT(if_indextoname)(index, name);
  struct interface interface;
  if (find_interface(NULL, index, &interface))
    return memcpy(name, interface.name, strlen(interface.name) + 1);
  errno = ENXIO;
  return NULL;
}

// glibc's if_freenameindex frees each name, and then the list.
EXPORT struct if_nameindex* if_nameindex(void) {
  if (!own_lab()->plain) return NEXT(if_nameindex)();
  struct interface list[MAX_INTERFACES];
  const unsigned count = list_interfaces(list);
  struct if_nameindex* names = calloc(count + 1, sizeof *names);
  for (unsigned i = 0; names != NULL && i < count; ++i) {
    names[i].if_name = strdup(list[i].name);
    if (names[i].if_name == NULL) {
      if_freenameindex(names);
      return NULL;
    }
    names[i].if_index = list[i].index;
  }
  return names;
}

static int list_addresses(struct ifconf* configuration) {
  struct interface list[MAX_INTERFACES];
  unsigned count = list_interfaces(list);
  if (configuration->ifc_req != NULL) {
    const unsigned room = configuration->ifc_len < 0 ? 0 : configuration->ifc_len / sizeof(struct ifreq);
    if (count > room) count = room;
    for (unsigned i = 0; i < count; ++i) {
      memcpy(configuration->ifc_req[i].ifr_name, list[i].name, IFNAMSIZ);
      store(&configuration->ifc_req[i].ifr_addr, list[i].address);
    }
  }
  configuration->ifc_len = (int)(count * sizeof(struct ifreq));
  return 0;
}

static int answer_ethtool(const struct interface* interface, struct ethtool_value* request) {
  if (request->cmd != ETHTOOL_GLINK) return fail_with(EOPNOTSUPP);
  request->data = (interface->flags & IFF_RUNNING) != 0;
  return 0;
}

static int answer(unsigned long request, struct ifreq* question) {
  struct interface interface;
  const bool by_index = request == SIOCGIFNAME;
  if (!find_interface(by_index ? NULL : question->ifr_name, by_index ? question->ifr_ifindex : 0, &interface))
    return fail_with(ENODEV);
  switch (request) {
    case SIOCGIFNAME: memcpy(question->ifr_name, interface.name, IFNAMSIZ); break;
    case SIOCGIFINDEX: question->ifr_ifindex = (int)interface.index; break;
    case SIOCGIFFLAGS: question->ifr_flags = (short)interface.flags; break;
    case SIOCGIFMTU: question->ifr_mtu = interface.mtu; break;
    case SIOCGIFMETRIC: question->ifr_metric = 0; break;
    case SIOCGIFTXQLEN: question->ifr_qlen = QUEUE_LENGTH; break;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR: store(&question->ifr_addr, interface.address); break;
    case SIOCGIFNETMASK: store(&question->ifr_netmask, interface.netmask); break;
    case SIOCGIFBRDADDR: store(&question->ifr_broadaddr, interface.address | ~interface.netmask); break;
    case SIOCGIFHWADDR:
      question->ifr_hwaddr = (struct sockaddr){.sa_family = interface.type};
      memcpy(question->ifr_hwaddr.sa_data, interface.mac, sizeof interface.mac);
      break;
    case SIOCETHTOOL: return answer_ethtool(&interface, (struct ethtool_value*)question->ifr_data);
    default: return fail_with(EOPNOTSUPP);
  }
  return 0;
}

int network_ioctl(int fd, unsigned long request, void* argument) {
  const bool names_interface = request >= SIOCGIFNAME && request <= SIOCETHTOOL;
  if (!names_interface || !own_lab()->plain || argument == NULL) return NEXT(ioctl)(fd, request, argument);
  return request == SIOCGIFCONF ? list_addresses(argument) : answer(request, argument);
}

int network_setsockopt(int fd, int level, int name, const void* value, socklen_t size) {
  if (level != SOL_SOCKET || name != SO_BINDTODEVICE || size == 0 || value == NULL || !own_lab()->plain)
    return NEXT(setsockopt)(fd, level, name, value, size);
  char device[IFNAMSIZ] = {0};
  memcpy(device, value, size < IFNAMSIZ ? size : IFNAMSIZ - 1);
  struct interface interface;
  if (device[0] != '\0' && !find_interface(device, 0, &interface)) return fail_with(ENODEV);
  // All of the node's interfaces are the loopback interface underneath.
  return NEXT(setsockopt)(fd, level, name, "lo", device[0] == '\0' ? 0 : sizeof "lo");
}
