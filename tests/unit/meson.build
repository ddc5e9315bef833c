# NAME is the cmocka program test_NAME.c.
unit_tests = [
  'dotenv', 'gitallow', 'toml',
  'address', 'audit', 'bulk', 'clienthello', 'decide', 'dns', 'http1', 'pattern', 'proxy',
  'cgroup', 'confine', 'seccomp', 'tls',
  'placeholder', 'screen_reply', 'screen_request',
  'resume',
  'exchange',
  'mcp',
  'skill',
  'held', 'keywords', 'scan_rules', 'scanner',
  'gitobject',
  'imageref', 'vm',
  'profile',
  'model', 'sse', 'value',
  'aws',
  'txtar',
  'apirequest',
  'copy',
  'link',
  'expertfile',
  'coverage', 'reports',
  'git_routes',
  'box_settings',
  'base', 'git_url', 'quantity', 'url_rules', 'view',
]

# NAME is the program NAME.c, which a property test in Python drives.
unit_drivers = [
  'format_driver',
  'decide_driver',
  'history_driver',
  'bridge_driver',
]

unit_needs = [base_dep, link_dep, format_dep, confine_dep, policy_dep, audit_dep, sandbox_dep, gitgate_dep, gateway_dep,
              intercept_dep, agent_dep, agent_online, script_dep, engine_dep,
              box_dep, image_libraries, serve_dep]
cmocka = dependency('cmocka')

foreach name : unit_tests
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: unit_needs + cmocka), suite: 'unit',
       timeout: 300)
endforeach
foreach name : unit_drivers
  executable(name, name + '.c', dependencies: unit_needs)
endforeach
