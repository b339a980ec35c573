<?xml version="1.0"?>
<!-- No clock and nothing that blinks, so that equal worlds have equal pixels. -->
<JWM>
  <StartupCommand>xterm -title Terminal -geometry 100x30+40+40</StartupCommand>
  <RootMenu onroot="13">
    <Program label="Terminal">xterm</Program>
    <Program label="Editor">xterm -title Editor -e nano</Program>
  </RootMenu>
  <Tray x="0" y="-1" height="32" autohide="off">
    <TrayButton label="Menu">root:1</TrayButton>
    <TaskList maxwidth="240"/>
  </Tray>
  <WindowStyle>
    <Font>DejaVu Sans Mono-11</Font>
    <Width>4</Width>
    <Height>26</Height>
    <Corner>0</Corner>
    <Foreground>#dddddd</Foreground>
    <Background>#59626e</Background>
    <Active>
      <Foreground>#ffffff</Foreground>
      <Background>#2563a8</Background>
    </Active>
  </WindowStyle>
  <TrayStyle><Font>DejaVu Sans Mono-11</Font></TrayStyle>
  <MenuStyle><Font>DejaVu Sans Mono-11</Font></MenuStyle>
  <PopupStyle enabled="false"/>
  <Desktops width="1" height="1"><Background type="solid">#2e4057</Background></Desktops>
  <FocusModel>click</FocusModel>
  <Key mask="A" key="Tab">nextstacked</Key>
  <Key mask="A" key="F4">close</Key>
  <Key mask="CA" key="t">exec:xterm</Key>
  <Mouse context="title" button="1">move</Mouse>
  <Mouse context="title" button="11">maximize</Mouse>
  <Mouse context="border" button="1">resize</Mouse>
  <Mouse context="close" button="-1">close</Mouse>
  <Mouse context="maximize" button="-1">maximize</Mouse>
  <Mouse context="minimize" button="-1">minimize</Mouse>
</JWM>
