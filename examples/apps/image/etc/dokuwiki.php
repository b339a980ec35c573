<?php
$conf['title'] = 'Larkspur handbook';
$conf['savedir'] = '/srv/wiki';
$conf['basedir'] = '/wiki/';
$conf['license'] = '';
$conf['useacl'] = 1;
$conf['useheading'] = 1;
$conf['showuseras'] = 'username';
$conf['updatecheck'] = 0;
$conf['recent_days'] = 36500;
$conf['cachetime'] = 315360000;
