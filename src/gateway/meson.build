gateway_sources = files(
  'ask.c', 'ask_channel.c', 'bulk.c',
  'connection.c', 'dial.c', 'events.c', 'flow.c', 'lender.c', 'listener.c', 'lockdown.c', 'names.c',
  'nameserver.c', 'race.c', 'resolver.c', 'serve.c', 'stage.c', 'stage_http.c', 'stage_tls.c', 'watcher.c',
  'proxy_port.c',
)
gateway_needs = [sandbox_dep, dependency('libevent_core'), dependency('libcares')]
gateway_dep = declare_dependency(
  link_with: static_library('gateway', gateway_sources, dependencies: gateway_needs),
  dependencies: gateway_needs)
