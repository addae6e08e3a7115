<?xml version="1.0"?><!-- four parts -->
<model unit="inch" xmlns="http://schemas.microsoft.com/3dmanufacturing/core/2015/02" requiredextensions="p"
 xmlns:p="http://schemas.microsoft.com/3dmanufacturing/production/2015/06">
<metadata name="Title"><![CDATA[a < b]]>&amp;</metadata><resources>
<object id="1" type="model"><mesh><vertices><vertex x="0" y="0" z="0"/><vertex x="1" y="0" z="0"/>
<vertex x="0" y="1.5" z="2e0"/></vertices><triangles><triangle v1="0" v2="1" v3="2"/><triangle v1="2" v2="1" v3="0"/></triangles></mesh></object>
<object id="2"><components><component objectid="1" transform="1 0 0 0 1 0 0 0 1 5 0 0"/>
<component objectid="7" p:path="/3D/other.model"/></components></object>
</resources><build><item objectid="2"/><item objectid="1" transform="0 1 0 1 0 0 0 0 2 0 0 9"/></build></model>
<model unit="meter"><resources><object id="7"><mesh><vertices><vertex x="0" y="0" z="0"/><vertex x="1" y="0" z="0"/>
<vertex x="0" y="1" z="0"/></vertices><triangles><triangle v1="0" v2="1" v3="2"/></triangles></mesh></object>
</resources><build/></model>
<Relationships><Relationship Target="/3D/3dmodel.model" Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/>
</Relationships>

<config><object id="1"><volume firstid="0" lastid="0"><metadata key="volume_type" value="NegativeVolume"/>
<metadata key="modifier" value="1"/></volume></object></config>
