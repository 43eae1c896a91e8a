display_information:
  name: Sayso
features:
  bot_user:
    display_name: Sayso
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /sayso
      description: Give Sayso a command
      usage_hint: help
      should_escape: true
oauth_config:
  scopes:
    bot: [chat:write, commands, users:read, files:read, files:write, im:write, im:read, im:history,
          mpim:read, mpim:history, channels:read, channels:history, groups:read, groups:history]
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events: [message.im, message.mpim, message.channels, message.groups,
                 member_joined_channel, member_left_channel, channel_left, group_left]
